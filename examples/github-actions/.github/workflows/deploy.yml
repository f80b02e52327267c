# Applies the default branch, after someone has approved its plan.
name: Deploy

on:
  push:
    branches: [main]

# One group for each state. A newer run waits, and never cancels an apply.
concurrency:
  group: terraform-prod
  cancel-in-progress: false

permissions:
  actions: read # for the approval, and for the probe that asks about another job
  contents: read
  id-token: write

env:
  TFSAFE_DIR: envs/prod
  TFSAFE_STORE: s3://example-state/tfsafe
  TFSAFE_PROBE_GITHUB: "true"
  TFSAFE_RECLAIM: "true"
  GH_TOKEN: ${{ github.token }}

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      digest: ${{ steps.digest.outputs.digest }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
      - name: Plan
        # Without exec, the shell gets the signal that cancels the job, and tfsafe does not.
        run: exec tfsafe plan --out prod.tfplan
      - name: Record the digest
        id: digest
        run: echo "digest=$(sha256sum prod.tfplan | cut -d' ' -f1)" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: plan
          path: prod.tfplan* # the plan, which holds secrets, and its manifest
          retention-days: 1
          overwrite: true
      - name: Clear this job's dead lock
        if: always()
        run: .github/scripts/clear-own-lock.sh

  apply:
    needs: plan
    runs-on: ubuntu-latest
    environment: production # give it required reviewers
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # so that an apply can tell whether it would undo a newer commit
      - name: Require an approval
        run: .github/scripts/require-approval.sh production
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v4
        with:
          name: plan
      - name: Apply
        env:
          DIGEST: ${{ needs.plan.outputs.digest }}
        run: exec tfsafe apply prod.tfplan --supervise --expect-digest "$DIGEST" --max-age 24h
      - name: Wait for a cancelled apply to save its state
        if: always()
        # The step above has the verdict, so the pipe drops attach's exit code.
        run: tfsafe attach | tail -n 20
      - name: Clear this job's dead lock
        if: always()
        run: .github/scripts/clear-own-lock.sh
