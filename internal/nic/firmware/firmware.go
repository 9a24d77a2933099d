// Package firmware is the card's command processor. On a ConnectX, hardware moves the
// data, and a small processor beside it makes, changes and destroys the objects that the
// hardware works on. A driver hands it a mailbox of bytes, and gets another back.
//
// Two kinds of driver do that here: a program, through DEVX, and a guest's own kernel.
// Each is a Caller. This package only parses their mailboxes, looks numbers up, and calls
// package nic, so what it makes is the same as what verbs make. Package ifc has the layouts.
//
// Start with Caller.Execute, and then createCQ.
package firmware

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
)

// A Caller is one driver of a card. It can name only the objects of its Owner.
type Caller struct {
	Card         *nic.Card
	Owner        *nic.Owner
	Commands     Table
	Capabilities Capabilities
	Host         Host
}

// A Table says how each command is executed.
type Table map[ifc.Opcode]Handler

// A Handler executes the commands of one opcode.
type Handler struct {
	Kind Kind
	// In and Out are the least sizes of the mailboxes, where those are above 16 bytes.
	In, Out int
	// Find returns the object that a Modify, Query or Destroy command names.
	Find Finder
	Run  func(*Command) error
}

// A Finder looks up the object that an input mailbox names.
type Finder func(c *Caller, in []byte) (nic.Object, error)

// Kind is what a command does. DEVX has a system call for each.
type Kind uint8

// The kinds.
const (
	General Kind = iota // it concerns no object
	Create
	Modify
	Query
	Destroy
)

// A Command is one pair of mailboxes on its way through a Handler.
type Command struct {
	*Caller
	In, Out []byte
	// Object is what Find found, or what a Create command has made.
	Object nic.Object
}

// OpcodeOf returns the opcode of an input mailbox.
func OpcodeOf(in []byte) ifc.Opcode { return ifc.Opcode(ifc.In.Opcode.Get(in)) }

// Execute runs one command and fills out, which starts with the status. It returns the
// object that the command made or named, or else why the status is not OK. The caller
// holds the fabric's lock.
func (c *Caller) Execute(in, out []byte) (nic.Object, error) {
	clear(out)
	command := &Command{Caller: c, In: in, Out: out}
	if err := command.run(); err != nil {
		return nil, Refuse(in, out, err)
	}
	return command.Object, nil
}

func (c *Command) run() (err error) {
	h, ok := c.Commands[OpcodeOf(c.In)]
	switch in, out := max(h.In, ifc.In.Size), max(h.Out, ifc.Out.Size); {
	case !ok:
		return errOpcode.Because("rxed's firmware does not have it")
	case len(c.In) < in:
		return errInputLength.Because("the input has %d bytes, and needs %d", len(c.In), in)
	case len(c.Out) < out:
		return errOutputLength.Because("the output has %d bytes, and needs %d", len(c.Out), out)
	}
	if h.Find != nil {
		if c.Object, err = h.Find(c.Caller, c.In); err != nil {
			return err
		}
	}
	return h.Run(c)
}

// Created ends a Create command: it answers with the new object's number.
func (c *Command) Created(it nic.Object, number uint32) {
	c.Object = it
	ifc.Object.Number.Set(c.Out, uint64(number))
}

// ByNumber makes a Finder from one of the card's methods, such as (*nic.Card).FindCQ.
func ByNumber[T nic.Object](find func(*nic.Card, *nic.Owner, uint32) (T, error)) Finder {
	return func(c *Caller, in []byte) (nic.Object, error) {
		return find(c.Card, c.Owner, ifc.Object.Number.Get32(in))
	}
}

// Destructor returns the handler that destroys what find finds.
func Destructor(find Finder) Handler {
	return Handler{Kind: Destroy, Find: find, Run: func(c *Command) error { return c.Card.Destroy(c.Owner, c.Object) }}
}

// Lookup returns the object whose number is in a field of a context.
func Lookup[T any](c *Caller, find func(*nic.Card, *nic.Owner, uint32) (T, error), f ifc.Field, b []byte) (T, error) {
	it, err := find(c.Card, c.Owner, f.Get32(b))
	return it, Blame(f, err)
}

// A fieldValue is one field of an output, and what goes in it.
type fieldValue struct {
	field ifc.Field
	value uint64
}

func fill(b []byte, values []fieldValue) {
	for _, v := range values {
		v.field.Set(b, v.value)
	}
}
