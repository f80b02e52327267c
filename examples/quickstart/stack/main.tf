variable "release" {
  type = string
}

resource "terraform_data" "database" {
  input = "orders"
}

resource "terraform_data" "service" {
  input = "${var.release} on ${terraform_data.database.output}"
}

output "service" {
  value = terraform_data.service.output
}
