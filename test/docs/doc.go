// Package docs tests the manual: that the relative links in the project's Markdown files lead to files and headings that
// exist, that docs/flags.md says what the commands' help says, and that every value of the chart is documented.
package docs
