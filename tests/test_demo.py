from unconfound import demo
from unconfound.methods import method_names


def test_auto_survives_the_loss_of_the_shortcut_and_erm_does_not(tmp_path, monkeypatch):
    digits = demo.load_digits()
    digits.images, digits.target = digits.images[:600], digits.target[:600]
    monkeypatch.setattr(demo, "load_digits", lambda: digits)
    monkeypatch.setattr(demo, "_EPOCHS", 10)
    # The others only add rows to the table, and have tests of their own.
    assert set(demo.METHODS) <= {"auto", *method_names()}
    monkeypatch.setattr(demo, "METHODS", ("erm", "auto"))
    result = demo.demo(tmp_path)
    erm, auto = (list(result.accuracy[method].values()) for method in ("erm", "auto"))
    assert erm[0] > 0.95 and erm[1] < 0.4 and auto[1] > 0.75
    assert result.audit.cues[0].name == "colour"
    assert f"{auto[1]:.1%}" in result.text() and (tmp_path / "comparison.png").is_file()
