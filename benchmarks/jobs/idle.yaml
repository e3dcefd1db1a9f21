stages:
  idle:
    run: [sleep, "600"]
