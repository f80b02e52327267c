.apply: &apply
  script:
    - terraform apply saved.tfplan
bare: # want: warning concurrency
  before_script:
    - terraform init -lock=false # want: error lock_flag
  script: terraform apply saved.tfplan
grouped:
  resource_group: prod
  interruptible: True # want: warning concurrency
  script: terraform apply saved.tfplan
merged: # want: warning concurrency
  <<: *apply
