#!/bin/bash
terraform plan -lock=false # want: error lock_flag
tofu -chdir=envs/prod plan --lock=0 # want: error lock_flag
terraform plan \
  -input=false \
  "-lock=false" # want: error lock_flag
cd infra && "$TF" import -lock=false a.b c | tee log # want: error lock_flag
./wrapper.sh plan -lock=false # want: error lock_flag
terraform "$action" -lock=false # want: error lock_flag
export TF_CLI_ARGS_plan="-input=false -lock=false" # want: error lock_flag
TF_CLI_ARGS=-lock=false tfsafe run # want: error lock_flag
echo "TF_CLI_ARGS=-lock=false" >>"$GITHUB_ENV" # want: error lock_flag
args=(
  -input=false
  -lock=false # want: error lock_flag
)
echo "changes: $(terraform plan -lock=false)" # want: error lock_flag
ssh deploy@host "cd infra; terraform plan -lock=false" # want: error lock_flag
docker run hashicorp/terraform:1.9 plan -lock=false # want: error lock_flag
bash <<EOF
terraform plan -lock=false # want: error lock_flag
EOF

terraform apply -auto-approve # want: warning unsaved_plan
terraform apply --auto-approve -var-file prod.tfvars >apply.log 2>&1 # want: warning unsaved_plan
terraform apply -auto-approve -var "name=a b" $EXTRA_ARGS # want: warning unsaved_plan
terraform destroy -auto-approve=true # want: warning unsaved_plan

terraform force-unlock -force "$id" # want: warning force_unlock
terraform apply saved.tfplan || terraform force-unlock "$id" # want: warning force_unlock
if [ "$age" -gt 1800 ]; then
  terraform force-unlock -force "$id" # want: info? force_unlock
fi
terraform force-unlock -force "$id" # want: warning force_unlock
