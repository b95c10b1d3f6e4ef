rankwise_fuzz(dump_json LINKS rankwise_replay)
