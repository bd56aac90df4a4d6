from pytest_ei.record.runs import make_record

whole_record = make_record
