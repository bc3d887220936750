from plinkglm import datasets


def test_sizes_are_those_published():
    assert datasets.load_beetles()[["killed", "survived"]].to_numpy().sum() == 481
    assert datasets.load_toenail().shape == (1908, 4)
    assert datasets.load_cpus().shape == (209, 8)


def test_each_call_returns_a_new_frame():
    beetles = datasets.load_beetles()
    beetles.loc[0, "killed"] = -1
    assert datasets.load_beetles().loc[0, "killed"] == 6
