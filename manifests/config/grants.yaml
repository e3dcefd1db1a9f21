# What authors of resources may use. See docs/operator.md.
#
# images: [my-team/*, "python:*"]
# secrets: [reports-*]
# volumeClaims: [data]
