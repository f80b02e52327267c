# Each resource stands for a cloud object: it leaves a file, named by its ID, in
# a directory that plays the cloud.

variable "cloud" { type = string }

resource "terraform_data" "network" {
  provisioner "local-exec" {
    command     = "printf network > objects/${self.id}"
    working_dir = var.cloud
  }
}

# This one takes 83 minutes, or until the replay removes "building".
resource "terraform_data" "database" {
  provisioner "local-exec" {
    command     = "printf database > objects/${self.id}; touch building; while [ -f building ]; do sleep 0.1; done"
    working_dir = var.cloud
  }
}

resource "terraform_data" "hotfix" {
  provisioner "local-exec" {
    command     = "printf hotfix > objects/${self.id}"
    working_dir = var.cloud
  }
}
