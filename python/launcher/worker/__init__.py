"""The process that runs tasks for one slot of a TaskManager."""
