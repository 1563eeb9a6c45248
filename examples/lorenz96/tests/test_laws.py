import symred


def test_the_laws_hold():
    assert [finding for finding in symred.check("lorenz96") if finding.holds is False] == []
