// Package repocheck has the tests that concern the repository as a whole: the
// direction of imports, the exported API, and the manual's code and links.
package repocheck
