// Package control defines the operations of a driver: clients, groups, jobs, and calls to actors.
package control
