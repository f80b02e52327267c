#!/bin/sh
terraform init
terraform apply -auto-approve -lock=false
