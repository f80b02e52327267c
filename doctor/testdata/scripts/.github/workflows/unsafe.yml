on: push
env:
  TF_CLI_ARGS_apply: "-input=false -lock=false" # want: error lock_flag
jobs:
  bare: # want: warning concurrency
    runs-on: ubuntu-latest
    steps:
      - run: terraform apply -auto-approve # want: warning unsaved_plan
      - run: |
          # not -lock=false
          terraform refresh -var "env=${{ inputs.env || 'dev' }}" \
            -lock=false # want: error lock_flag
      - if: failure()
        run: terraform force-unlock -force ${{ steps.lock.outputs.id }} # want: warning force_unlock
      - run: >
          terraform refresh -var "a=b" -var "want next: error lock_flag
          " -lock=false
  script: # want: warning concurrency
    steps:
      - run: ./unsafe.sh
  action: # want: warning concurrency
    steps:
      - uses: example/terraform-apply@v1
        with:
          extra_args: -lock=false # want: error lock_flag
  cancelled:
    concurrency:
      group: prod
      cancel-in-progress: true # want: warning concurrency
    steps:
      - run: terraform apply saved.tfplan
  queued:
    runs-on: ubuntu-latest
    steps:
      - run: tfsafe run --auto-approve
