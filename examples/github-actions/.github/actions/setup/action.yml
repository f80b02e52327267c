name: Set up tfsafe
description: Installs Terraform and tfsafe, and signs in to AWS
runs:
  using: composite
  steps:
    - uses: hashicorp/setup-terraform@v3
      with:
        terraform_version: 1.15.5 # a plan is applied only by the release that made it
        terraform_wrapper: false # the wrapper does not pass signals on
    - uses: tfsafe/tfsafe@main # pin this to a commit; give archive and sha256 to skip the build
    - uses: aws-actions/configure-aws-credentials@v4
      with:
        aws-region: us-east-1
        role-to-assume: arn:aws:iam::123456789012:role/terraform
        # Longer than the lock timeout plus the longest apply, or state cannot be saved.
        role-duration-seconds: 21600
