#!/usr/bin/env bash
# Removes the state lock if this very job took it and its Terraform is proven dead.
#
# GitHub kills a cancelled step within seconds, often before Terraform can unlock.
# Only this runner can then see that the process is gone, and it is about to vanish.
set -euo pipefail

# GitHub could only tell us that this job is still running.
export TFSAFE_PROBE_GITHUB=false
# Providers and provisioners may outlive Terraform for a while.
deadline=$((SECONDS + ${WAIT_SECONDS:-120}))

lock_owner() {
  jq -r '
    if .locked | not then "nobody"
    elif .run.job | "\(.project) \(.id) \(.attempt) \(.runner)"
      == "\(env.GITHUB_REPOSITORY) \(env.GITHUB_RUN_ID) \(env.GITHUB_RUN_ATTEMPT) \(env.RUNNER_NAME)"
    then "this job, \(.verdict)"
    else "unproven" end' <<<"$1"
}

while true; do
  status=$(tfsafe status --json)
  case $(lock_owner "$status") in
    nobody)
      echo "The state is not locked."
      exit 0
      ;;
    unproven)
      echo "Nothing shows that the lock is this job's, so it stays."
      exec tfsafe status
      ;;
    "this job, dead")
      # This judges the holder again. After an apply, it puts applies on hold first.
      exec tfsafe unlock --by "$GITHUB_REPOSITORY run $GITHUB_RUN_ID" -- "$(jq -r .lock.id <<<"$status")"
      ;;
  esac
  if ((SECONDS >= deadline)); then
    echo "::error::This job's Terraform may still be at work, so its lock stays."
    tfsafe status
    exit 1
  fi
  sleep 1
done
