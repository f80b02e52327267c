terraform {
  # The service adds each tenant's key, and the rest from its settings.
  backend "s3" {
    use_lockfile = true
  }
}

variable "replicas" {
  type = number
}

variable "tags" {
  type = map(string)
}

resource "terraform_data" "app" {
  input = { replicas = var.replicas, tags = var.tags }
}
