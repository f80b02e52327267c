// Package doctor answers, for a Terraform directory that you have inherited:
// does anything here really protect this state?
//
// It looks at the backend, the environment, the binary, and the scripts and
// workflows of the enclosing git checkout. It works before `terraform init`,
// runs no script, quotes no secret, and takes no lock unless [Options.Live] is set.
//
// A report without findings is no proof of safety. Scripts are read as text, so
// a flag that is built at run time goes unseen, and so does whatever else uses the
// same state. Where a check cannot be made, a finding says "cannot tell" and why.
package doctor
