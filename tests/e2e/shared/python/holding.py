"""Holds a task, so that a test can kill its TaskManager."""

import os
import time

import launcher


def hold(value):
    """Holds the first attempt at the stage's last task, by when other tasks have left output on its TaskManager."""
    task = launcher.current_task()
    if task.attempt == 0 and task.index == task.count - 1:
        print("held on", os.environ["LAUNCHER_TASK_MANAGER"])
        time.sleep(600)
    return value
