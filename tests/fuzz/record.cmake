rankwise_fuzz(record LINKS rankwise_record)
