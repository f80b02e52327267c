.PHONY: force-unlock apply
TF_FLAGS := -input=false -lock=false # want: error lock_flag

apply: init ## don't use -lock=false
	@$(TERRAFORM) apply -auto-approve $(TF_FLAGS) # want: warning unsaved_plan
	@echo terraform force-unlock ID
	-terraform force-unlock $(ID) # want: warning force_unlock
