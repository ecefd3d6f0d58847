// MLflow shows this page from a blob: address in a sandbox, where the browser refuses to follow
// links, even within the page. There, a class stands in for :target. Nothing else needs a script.
if (location.protocol === "blob:") {
  addEventListener("click", (click) => {
    const link = click.target.closest("a[href]");
    if (!link) return;
    click.preventDefault();
    document.querySelector(".target")?.classList.remove("target");
    const target = document.querySelector(link.getAttribute("href"));
    target.classList.add("target");
    scrollBy(0, target.getBoundingClientRect().top - document.querySelector("nav").offsetHeight - 16);
  });
}
