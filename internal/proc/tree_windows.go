package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// watchdogShell is empty because a job needs no watchdog: Windows ends its
// processes when the last handle to it closes, as it does when the host dies.
const watchdogShell = ""

// A tree is a Job Object that holds a child and all its descendants.
type tree struct{ job windows.Handle }

func startTree(cmd *exec.Cmd, _ string, _ ...*os.File) (*tree, error) {
	// The child starts suspended, so that it has no descendant before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW,
	}
	if isBatch(cmd.Path) {
		if err := throughCmdExe(cmd); err != nil {
			return nil, err
		}
	}
	t, err := newJob()
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	if err := cmd.Start(); err != nil {
		t.release()
		return nil, err
	}
	if err := t.adopt(uint32(cmd.Process.Pid)); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		t.release()
		return nil, fmt.Errorf("put the process in a job object: %w", err)
	}
	return t, nil
}

// throughCmdExe makes cmd run its batch file with the system's own cmd.exe,
// whatever COMSPEC says: the quoting is right for no other interpreter.
func throughCmdExe(cmd *exec.Cmd) error {
	line, err := batchLine(filepath.Clean(cmd.Path), cmd.Args[1:])
	if err != nil {
		return err
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return fmt.Errorf("find cmd.exe: %w", err)
	}
	cmd.Path, cmd.SysProcAttr.CmdLine = filepath.Join(system, "cmd.exe"), line
	return nil
}

func newJob() (*tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &tree{job}
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	var pin runtime.Pinner // the address is passed as an integer, so it must not move
	pin.Pin(limits)
	defer pin.Unpin()
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits)))
	if err != nil {
		t.release()
		return nil, err
	}
	return t, nil
}

// adopt puts a suspended process in the job and lets it run.
func (t *tree) adopt(pid uint32) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, pid)
	if err != nil {
		return err
	}
	defer closeHandle(process)
	if err := windows.AssignProcessToJobObject(t.job, process); err != nil {
		return err
	}
	return resume(pid)
}

// resume has to search for the process's threads, as os/exec keeps no handle to the first.
func resume(pid uint32) error {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer closeHandle(snapshot)
	result := errors.New("the process has no thread to resume")
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for next := windows.Thread32First; next(snapshot, &entry) == nil; next = windows.Thread32Next {
		if entry.OwnerProcessID != pid {
			continue
		}
		thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
		if err == nil {
			_, err = windows.ResumeThread(thread)
			closeHandle(thread)
		}
		if result != nil {
			result = err
		}
	}
	return result
}

func (t *tree) childReaped() {}

// jobAccounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type jobAccounting struct {
	_               [4]int64  // times
	_               [2]uint32 // page faults, processes ever started
	activeProcesses uint32
	_               uint32
}

// trace does nothing: the job already knows its processes.
func (t *tree) trace() {}

// alive reports whether any process in the job is alive.
func (t *tree) alive() bool {
	info := new(jobAccounting)
	var pin runtime.Pinner
	pin.Pin(info)
	defer pin.Unpin()
	err := windows.QueryInformationJobObject(t.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)), nil)
	return err == nil && info.activeProcesses > 0
}

// terminate reports false: Windows has no TERM for a process on another console.
func (t *tree) terminate() bool { return false }

func (t *tree) kill() { _ = windows.TerminateJobObject(t.job, 1) }

func (t *tree) release() { closeHandle(t.job) }

func closeHandle(h windows.Handle) { _ = windows.CloseHandle(h) }

// unread reports false: asking about a synchronous pipe would block behind a pending Read.
func unread(*os.File) bool { return false }
