rankwise_fuzz(replay LINKS rankwise_replay)
