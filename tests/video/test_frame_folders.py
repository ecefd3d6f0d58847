"""Folders of numbered pictures, read as videos."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from twostream.storage.local import LocalLocation
from twostream.video.config import FrameConfig
from twostream.video.decode import (
    VideoError,
    frame_times,
    pick_frames,
    probe,
    read_frames,
    read_timed_frames,
)
from twostream.video.files import local_video
from twostream.video.frame_folders import is_frame_file
from video_files import difference, panning, texture

AS_IS = FrameConfig(short_side=None)


def save(folder, frames, pattern="{}.png"):
    for number, frame in enumerate(frames, 1):
        cv2.imwrite(str(folder / pattern.format(number)), frame[..., ::-1])
    return folder


def test_which_names_are_frames():
    frames = ["00001.jpg", "img_00001.jpg", "frame12.png", "7.JPEG", "box_1.jpg", "flower_1.jpg"]
    others = ["flow_x_00001.jpg", "flow_y_1.jpg", "x_00001.jpg", "._1.jpg", "cover.jpg", "1.mp4"]
    assert list(filter(is_frame_file, frames + others)) == frames


def test_listing_frames_does_not_load_the_decoder():
    code = "import sys, twostream.video.files; sys.exit('av' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_frames_come_in_numeric_order_and_other_files_are_ignored(tmp_path):
    frames = panning(12)
    save(save(tmp_path, frames, "frame{}.png"), frames, "flow_x_{}.png")
    (tmp_path / "notes.txt").write_text("shot on Monday")
    np.testing.assert_array_equal(list(read_frames(tmp_path, AS_IS)), frames)
    np.testing.assert_array_equal(list(read_frames(tmp_path, AS_IS, 9, 50)), frames[9:])
    np.testing.assert_array_equal(pick_frames(tmp_path, AS_IS, [10, 1])[10], frames[10])
    with pytest.raises(IndexError, match="no frame 12"):
        pick_frames(tmp_path, AS_IS, [12])


@pytest.mark.parametrize(("fps", "rate"), [(None, 25), (10, 10)])
def test_a_folder_is_at_the_wanted_rate(tmp_path, fps, rate):
    config = FrameConfig(short_side=24, fps=fps)
    assert probe(save(tmp_path, panning(5), "{}.jpg"), config) == (32, 24, rate, 5)
    times = [time for time, _ in read_timed_frames(tmp_path, config)]
    assert times == frame_times(tmp_path, config).tolist() == [n / rate for n in range(5)]


def test_pictures_of_any_kind_get_the_size_of_the_first(tmp_path):
    cv2.imwrite(str(tmp_path / "1.jpg"), texture(48, 64)[..., ::-1])
    cv2.imwrite(str(tmp_path / "2.png"), texture(96, 128)[..., ::-1].astype(np.uint16) * 257)
    (tmp_path / "3.jpg").write_bytes((tmp_path / "2.png").read_bytes())
    assert difference(list(read_frames(tmp_path, AS_IS)), [texture(48, 64)] * 3) < 4


@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
@pytest.mark.parametrize("name", ["2.jpg", "2.png"])
def test_a_damaged_picture_is_named(tmp_path, name, kept):
    content = (save(tmp_path, panning(3), "{}" + name[1:]) / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(VideoError, match=f"{name} is damaged"):
        list(read_frames(tmp_path, AS_IS))


def test_folders_that_are_no_video(tmp_path):
    with pytest.raises(VideoError, match="no numbered"):
        probe(tmp_path, AS_IS)
    save(save(tmp_path, panning(2), "left{}.png"), panning(2), "right{}.png")
    with pytest.raises(VideoError, match=r"left1\.png and right1\.png have the same number"):
        probe(tmp_path, AS_IS)


class Objects(LocalLocation):
    """Like S3, it has files but no folders."""

    def local_copy(self):
        if not self.is_file():
            raise FileNotFoundError(self.uri)
        return super().local_copy()


def test_a_local_folder_is_read_in_place(tmp_path):
    with local_video(LocalLocation(str(tmp_path))) as path:
        assert path == tmp_path


def test_a_remote_folder_is_downloaded_for_as_long_as_it_is_read(tmp_path):
    (tmp_path / "nested").mkdir()
    save(save(tmp_path, panning(3)), panning(5), "nested/{}.png")
    with local_video(Objects(str(tmp_path))) as path:
        np.testing.assert_array_equal(list(read_frames(path, AS_IS)), panning(3))
    assert not path.exists()
    with pytest.raises(FileNotFoundError), local_video(Objects(str(tmp_path / "absent"))):
        pass
