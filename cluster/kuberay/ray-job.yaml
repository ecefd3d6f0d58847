# One job on the cluster of ray-cluster.yaml, from the package inside the image. Put in your bucket.
#
#   kubectl apply -f cluster/kuberay/ray-job.yaml
#
# The GPU group starts empty, so the job asks for GPUs outright; `auto` would find none.

apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: twostream-hybrid
spec:
  clusterSelector: {ray.io/cluster: twostream-ray}
  entrypoint: >-
    twostream run hybrid
    data.videos=s3://BUCKET/videos store=s3://BUCKET/store output=s3://BUCKET/output
    train.device=cuda train.workers=4 train.cpus_per_worker=12 train.sync_batch_norm=true
