name: Set up tfsafe
description: Installs Terraform and tfsafe, and signs in to AWS
runs:
  using: composite
  steps:
    - uses: hashicorp/setup-terraform@v3
      with:
        terraform_version: 1.15.5 # a plan is applied only by the release that made it
        terraform_wrapper: false # the wrapper does not pass signals on
    - uses: actions/setup-go@v5
      with:
        go-version: stable
        cache: false
    - shell: bash
      run: go install github.com/tfsafe/tfsafe/cmd/tfsafe@latest # pin this
    - uses: aws-actions/configure-aws-credentials@v4
      with:
        aws-region: us-east-1
        role-to-assume: arn:aws:iam::123456789012:role/terraform
        # Longer than the lock timeout plus the longest apply, or state cannot be saved.
        role-duration-seconds: 21600
