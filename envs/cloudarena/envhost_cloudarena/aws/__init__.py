"""`python -m envhost_cloudarena.aws` converts saved output of the AWS CLI to a fleet. It makes no AWS requests."""
