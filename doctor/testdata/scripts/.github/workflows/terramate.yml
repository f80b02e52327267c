on: push
jobs:
  deploy: # want: warning concurrency
    runs-on: ubuntu-latest
    steps:
      - run: terramate script run --changed rollout
  preview:
    runs-on: ubuntu-latest
    steps:
      - run: terramate script run stacks preview
      - run: make rollout
