script "rollout" {
  lets {
    engine = "tofu"
  }
  job {
    commands = [
      ["tofu", "init"],
      ["tofu", "apply", "-auto-approve", "-lock=false"], # want: error lock_flag, warning unsaved_plan
      [let.engine, "force-unlock", "1"],                 # want: warning force_unlock
      [global.tf_binary, "plan", "-lock=false"],         # want: info lock_flag
      ["sh", "-c", "terraform destroy -auto-approve"],   # want: warning unsaved_plan
      ["tofu", "apply", "-auto-approve", "saved.tfplan", { sync_deployment = true }],
      ["tofu", "apply", "-auto-approve", { tofu_plan_file = "saved.tfplan" }], # want: warning unsaved_plan
      ["echo", "never run tofu apply -lock=false"],
    ]
  }
}
