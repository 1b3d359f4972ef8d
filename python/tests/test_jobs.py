def test_workers_know_their_ranks(run_script):
    assert run_script("import os; print(os.environ['RANK'], os.environ['WORLD_SIZE'])", 2) == ["0 2", "1 2"]
