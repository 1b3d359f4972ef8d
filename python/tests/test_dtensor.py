from pathlib import Path


def test_dtensors_are_resharded(run_script):
    printed = run_script(Path(__file__).with_name("dtensor_rank.py").read_text(), 4, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert printed.count("what_is_no_slice_is_refused") == 4  # The last case.
