script "stacks" "preview" {
  job {
    command = ["terraform", "plan", "-out=preview.tfplan", "-lock=false"] # want: warning lock_flag
  }
}
