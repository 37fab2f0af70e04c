from checks.compare import losses


def test_every_comparison_of_the_losses_holds():
    assert [row for row in losses.comparisons() if not row.passed] == []
