rankwise_fuzz(watchdog LINKS watchdog_model)
