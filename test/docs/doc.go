// Package docs tests that the relative links in the project's Markdown files lead to files and headings that exist.
package docs
