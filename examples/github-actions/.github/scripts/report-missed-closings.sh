#!/usr/bin/env bash
# Asks GitHub what became of each pull request that holds a change lock, and tells tfsafe.
#
# GitHub starts no workflow for a pull request that is merged with GITHUB_TOKEN, or
# closed while it has a conflict. Its lock would otherwise block the next one for ever.
set -euo pipefail

# Other repositories may share the store, and only this one's pull requests can be asked about.
numbers=$(tfsafe change list --json | jq -r '
  [.locks[]? | select(.status != "merged") | .change | capture("^(?<repository>.+)#(?<number>[0-9]+)$")
    | select(.repository == env.GITHUB_REPOSITORY) | .number] | unique[]')

for number in $numbers; do
  if ! pull=$(curl --fail --silent --show-error --max-time 30 --retry 3 --header @- \
    "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pulls/$number" <<<"Authorization: Bearer $GH_TOKEN"); then
    echo "::warning::GitHub did not say what became of pull request $number, so its lock stays."
    continue
  fi
  case $(jq -r 'if .merged then "merged" else .state end' <<<"$pull") in
    merged) tfsafe change merged --change "$GITHUB_REPOSITORY#$number" ;;
    closed) tfsafe change closed --change "$GITHUB_REPOSITORY#$number" ;;
  esac
done
