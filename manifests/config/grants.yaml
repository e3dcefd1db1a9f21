# What authors of resources may use. See docs/installing.md.
#
# images: [my-team/*, "python:*"]
# secrets: [reports-*]
# volumeClaims: [data]
