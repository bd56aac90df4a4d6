from pytest_ei.stats.phrases import counts, more_data, with_interval

__all__ = ["counts", "more_data", "with_interval"]
