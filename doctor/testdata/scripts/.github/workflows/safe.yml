# Never terraform apply -lock=false here.
name: terraform apply -auto-approve without -lock=false
on: push
jobs:
  plan:
    concurrency: {group: plans, cancel-in-progress: true}
    steps:
      - run: terraform plan -out=saved.tfplan
  apply:
    concurrency: prod
    steps:
      - name: No terraform force-unlock
        run: terraform apply -auto-approve saved.tfplan # not -lock=false
  queued:
    runs-on: ubuntu-latest
    env:
      TFSAFE_STORE: s3://records/tfsafe
    steps:
      - run: tfsafe run --auto-approve
  other:
    steps:
      - run: kubectl apply -f deployment.yaml
      - uses: example/forbid@v1
        with:
          pattern: -lock=false
