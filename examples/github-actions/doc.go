// Package githubactions has no code, only tests of the workflows in .github. See README.md.
package githubactions
