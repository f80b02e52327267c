# Applies a pull request before it is merged. It then owns the state until the merge.
name: Pull request

on:
  pull_request:
    branches: [main]
    types: [opened, reopened, synchronize, closed]

permissions:
  actions: read # for the approval, and for the probe that asks about another job
  contents: read
  id-token: write
  pull-requests: read # to learn of a closing that started no workflow

env:
  TFSAFE_DIR: envs/prod
  TFSAFE_STORE: s3://example-state/tfsafe
  CHANGE: ${{ github.repository }}#${{ github.event.number }}
  TFSAFE_PROBE_GITHUB: "true"
  TFSAFE_RECLAIM: "true"
  GH_TOKEN: ${{ github.token }}

jobs:
  plan:
    if: github.event.action != 'closed'
    runs-on: ubuntu-latest
    outputs:
      digest: ${{ steps.digest.outputs.digest }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
      - name: Report closings that started no workflow
        # Before the plan, since a merge that is reported later makes it unusable.
        run: .github/scripts/report-missed-closings.sh
      - name: Plan
        # Without exec, the shell gets the signal that cancels the job, and tfsafe does not.
        run: exec tfsafe plan --out prod.tfplan --change "$CHANGE"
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
    # One group for each pull request. Between them, the change lock decides.
    concurrency:
      group: terraform-prod-${{ github.event.number }}
      cancel-in-progress: false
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
        run: exec tfsafe apply prod.tfplan --supervise --change "$CHANGE" --expect-digest "$DIGEST" --max-age 24h
      - name: Wait for a cancelled apply to save its state
        if: always()
        # The step above has the verdict, so the pipe drops attach's exit code.
        run: tfsafe attach | tail -n 20
      - name: Clear this job's dead lock
        if: always()
        run: .github/scripts/clear-own-lock.sh

  # The check to require. GitHub counts a skipped job as passed, and it skips apply when plan fails.
  applied:
    # Closing applies nothing, so it must not report under the required name.
    name: ${{ github.event.action == 'closed' && 'closed' || 'applied' }}
    needs: apply
    if: always()
    runs-on: ubuntu-latest
    steps:
      - name: Check that the apply succeeded
        if: github.event.action != 'closed'
        env:
          RESULT: ${{ needs.apply.result }}
        run: |
          echo "The apply job's result: $RESULT"
          test "$RESULT" = success

  # In no concurrency group, since GitHub drops all but the last job that waits in one.
  finish:
    if: github.event.action == 'closed'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          ref: main
      - uses: ./.github/actions/setup
      - name: Report the merge
        if: github.event.pull_request.merged
        run: tfsafe change merged --change "$CHANGE"
      - name: Report the closing
        if: ${{ !github.event.pull_request.merged }}
        run: tfsafe change closed --change "$CHANGE"
