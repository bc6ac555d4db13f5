import dueprocess


def test_the_public_names_are_these_and_no_others():
    assert dueprocess.__all__ == ["Run", "flush", "instrument", "run", "tool"]
    assert {name for name in vars(dueprocess) if not name.startswith("_")} == set(dueprocess.__all__)
    assert {name for name in dir(dueprocess.run("a")) if not name.startswith("_")} == {
        "id",
        "message",
        "watch",
        "finish",
    }
