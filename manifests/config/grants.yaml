# What authors of resources may use. See docs/installing-the-operator.md.
#
# images: [my-team/*, "python:*"]
# secrets: [reports-*]
# volumeClaims: [data]
