REM terraform apply -lock=false
echo don't
REM want next: error lock_flag
terraform.exe plan -lock=false
echo don't
