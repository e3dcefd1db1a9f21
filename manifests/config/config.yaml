# Options that every job starts from. See docs/configuration.md.
#
# taskmanager.count: 8
