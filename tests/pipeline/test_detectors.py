import edgenet


def test_a_detector_calibrates_on_footage_that_is_mostly_empty(data, tmp_path):
    files = data / "darknet/yolo-fastest-1.1.cfg", data / "darknet/yolo-fastest-1.1.weights"
    options = {"calib": data / "videos/bottles.mp4", "calib_images": 64, "timed": False, "output": tmp_path / "bundle"}
    check = edgenet.build(files[0], weights=files[1], **options).manifest.check
    assert check.drop < 1
    assert check.agreement > 85
