#Requires -Version 5.1
<#
.SYNOPSIS
Installs one ROCm stack for native Windows (alpha). Written by `mlstack export`.
.DESCRIPTION
Makes a venv, installs exactly the exported files, patches them, and writes activate.ps1.
It changes no global setting. Run it again to finish an interrupted run.
.PARAMETER Path
The folder for the stack. By default, mlstack\rocm in LOCALAPPDATA, or a folder in ProgramData
if that has spaces.
.PARAMETER Python
The python.exe that makes the venv. By default, the py launcher or PATH gives it.
#>
[CmdletBinding()]
param([string]$Path, [string]$Python)

$ErrorActionPreference = 'Stop'
# The caller's settings are inherited, and lists that are empty are absent from the order.
Set-StrictMode -Off
$PSNativeCommandUseErrorActionPreference = $false

$Order = ConvertFrom-Json '@ORDER@'
$Packages = @($Order.packages | Where-Object { $_ })
$Patches = @($Order.patches | Where-Object { $_ })
$Targets = @($Order.targets)
$SdkPackage = 'rocm-sdk-devel'
# Windows PowerShell reads a script without the byte order mark in the local code page.
$Utf8 = New-Object Text.UTF8Encoding $true

function Stop-Install($Problem, $Hint) { throw "$Problem`nhint: $Hint" }

function Get-Digest([byte[]]$Bytes) {
    $digest = [Security.Cryptography.SHA256]::Create().ComputeHash($Bytes)
    [BitConverter]::ToString($digest).Replace('-', '').ToLowerInvariant()
}

function Get-ValueDigest($Value) {
    # ConvertTo-Json would not do: each edition of PowerShell escapes other characters.
    Get-Digest $Utf8.GetBytes("[$($Value -join "`0")]")
}

function Read-Text($File) { if ([IO.File]::Exists($File)) { [IO.File]::ReadAllText($File) } }

# In one step, so that an interruption leaves the old file or the new one.
function Write-Bytes($File, [byte[]]$Bytes) {
    $next = "$File.mlstack-new"
    [IO.File]::WriteAllBytes($next, $Bytes)
    if ([IO.File]::Exists($File)) { [IO.File]::Replace($next, $File, [NullString]::Value) }
    else { [IO.File]::Move($next, $File) }
}

function Write-Text($File, [string]$Text) {
    if ((Read-Text $File) -cne $Text) {
        Write-Bytes $File ($Utf8.GetPreamble() + $Utf8.GetBytes($Text))
    }
}

function New-Folder($Folder) { [IO.Directory]::CreateDirectory($Folder).FullName }

function Remove-Folder($Folder) {
    if ([IO.Directory]::Exists($Folder)) { [IO.Directory]::Delete($Folder, $true) }
}

# --- Python ---

# Nothing if it does not run. Windows PowerShell mangles double quotes in $Code, and decodes
# output in the console's code page, so the answer comes as ASCII JSON.
function Read-Python([string[]]$Command, $Code) {
    $ErrorActionPreference = 'Continue'
    if (-not [IO.File]::Exists($Command[0])) { return }
    $words = @($Command | Select-Object -Skip 1)
    $words += '-I', '-c', "import json, sys; $Code; print(json.dumps(answer))"
    try { $lines = @(& $Command[0] @words 2>$null) } catch { return }
    if ($LASTEXITCODE -eq 0 -and $lines) { ConvertFrom-Json $lines[-1] }
}

function Test-Python([string[]]$Command) {
    $code = "answer = '%d.%d' % sys.version_info[:2] if sys.maxsize > 2**32 else None"
    (Read-Python $Command $code) -eq $Order.python
}

function Find-Python {
    $version = $Order.python
    $names = if ($Python) { $Python } else { 'py', 'python' }
    foreach ($name in $names) {
        $found = if (Test-Path -LiteralPath $name -PathType Leaf) {
            if ($Python) { Convert-Path -LiteralPath $name }
        } else {
            Get-Command $name -CommandType Application -ErrorAction Ignore | ForEach-Object Source
        }
        foreach ($program in $found) {
            $command = @($program)
            if ($name -eq 'py') { $command += "-$version" }
            if (Test-Python $command) { return $command }
        }
    }
    $problem = if ($Python) { "$Python is not a" } else { 'there is no' }
    Stop-Install "$problem 64-bit Python $version, which these packages need" `
        "run ``winget install Python.Python.$version``, or name its python.exe with -Python"
}

# This script may run in the user's own shell, so the variables are put back.
function Invoke-Program([string[]]$Command, $Problem, $Hint, $Variables = @{}) {
    $ErrorActionPreference = 'Continue'
    $before = @{}
    foreach ($name in $Variables.Keys) {
        $before[$name] = [Environment]::GetEnvironmentVariable($name)
        Set-Item "env:$name" $Variables[$name]
    }
    $words = @($Command | Select-Object -Skip 1)
    $global:LASTEXITCODE = 1
    try { & $Command[0] @words | Out-Host }
    finally {
        foreach ($name in $before.Keys) {
            if ($before[$name]) { Set-Item "env:$name" $before[$name] }
            else { Remove-Item "env:$name" }
        }
    }
    if ($LASTEXITCODE -ne 0) { Stop-Install "$Problem (exit status $LASTEXITCODE)" $Hint }
}

# --- Folders ---

# For a user whose name has spaces: tvm-ffi gives paths to the compiler unquoted.
function New-FolderWithoutSpaces {
    $folder = New-Folder (Join-Path $env:ProgramData "mlstack-$($env:USERNAME -replace '\s', '_')")
    # ProgramData lets every user add files, which Python would then import.
    $grant = "$env:USERDOMAIN\${env:USERNAME}:(OI)(CI)F"
    if (-not (Read-Text (Join-Path $folder 'private.txt'))) {
        Invoke-Program ('icacls', $folder, '/inheritance:r', '/grant:r', $grant, '/q') `
            "cannot make $folder private" 'give -Path with a folder that has no spaces'
        Write-Text (Join-Path $folder 'private.txt') "Only $env:USERNAME can use this folder."
    }
    $folder
}

function Resolve-Root {
    if ($Path) { return $PSCmdlet.GetUnresolvedProviderPathFromPSPath($Path) }
    if ($env:LOCALAPPDATA -match '\s') { return Join-Path (New-FolderWithoutSpaces) 'rocm' }
    [IO.Path]::Combine($env:LOCALAPPDATA, 'mlstack', 'rocm')
}

function Initialize-Root {
    if ($Root -match '[\[\]]') {
        Stop-Install "a venv cannot be activated in $Root, for its brackets" `
            'give another -Path'
    }
    $used = [IO.Directory]::Exists($Root) -and [IO.Directory]::GetFileSystemEntries($Root)
    if ($used -and -not [IO.Directory]::Exists($State)) {
        Stop-Install "$Root holds files that this script did not write" 'give a new folder as -Path'
    }
    $null = New-Folder $State
    if ($Root -match '\s') {
        Write-Host "notice: $Root has spaces, so kernels that are compiled at run time may fail"
    }
    try { [IO.File]::Open((Join-Path $State 'lock'), 'OpenOrCreate', 'ReadWrite', 'None') }
    catch [IO.IOException] { Stop-Install "another run is installing into $Root" 'wait for it' }
}

function Initialize-Venv {
    $finished = Join-Path $State 'venv'
    if ((Read-Text $finished) -and (Test-Python $VenvPython)) { return }
    $base = @(Find-Python)
    Write-Host "Making a Python $($Order.python) venv in $Venv"
    [IO.File]::Delete($finished)
    Remove-Folder $Installed
    Remove-Folder $Venv
    Invoke-Program ($base + ('-I', '-m', 'venv', $Venv)) "cannot make $Venv" 'see the lines above'
    Write-Text $finished 'finished'
}

# --- Packages ---
# Each has a file in $Installed. It says "unfinished" from before pip starts until it has ended,
# and then holds a fingerprint.

function Get-Name($Name) { ($Name -replace '[-_.]+', '-').ToLowerInvariant() }

function Get-Fingerprint($Package) {
    $parts = @($Package.sha256)
    # Only a new copy of the package undoes an older export's patch.
    foreach ($patch in $Patches) {
        if ((Get-Name $patch.package) -eq (Get-Name $Package.name)) {
            $parts += $patch.file, $patch.old, $patch.new
        }
    }
    if ($Package.built_from_source) { $parts += $Targets[0] }
    # The unpacked SDK links to the files of the other ROCm packages.
    if ((Get-Name $Package.name) -eq $SdkPackage) {
        $parts += $Packages | Where-Object { $_.name -match '^rocm[-_]sdk' } | ForEach-Object sha256
    }
    Get-ValueDigest $parts
}

function Set-Record($Package, $Text) {
    Write-Text (Join-Path $Installed (Get-Name $Package.name)) $Text
}

# An interrupted pip leaves what it had set aside, and entries that it then refuses to replace.
function Remove-Leftovers {
    foreach ($folder in [IO.Directory]::GetDirectories($Site)) {
        $name = [IO.Path]::GetFileName($folder)
        $whole = [IO.File]::Exists((Join-Path $folder 'RECORD')) -and
            [IO.File]::Exists((Join-Path $folder 'METADATA'))
        if ($name -like '~*' -or ($name -like '*.dist-info' -and -not $whole)) {
            Remove-Folder $folder
        }
    }
}

function Get-StalePackages {
    $present = @{}
    foreach ($folder in [IO.Directory]::GetDirectories($Site, '*.dist-info')) {
        $name, $version = [IO.Path]::GetFileNameWithoutExtension($folder) -split '-', 2
        $present[(Get-Name $name)] = $version
    }
    foreach ($package in $Packages) {
        $name = Get-Name $package.name
        $recorded = Read-Text (Join-Path $Installed $name)
        if ($present[$name] -ne $package.version -or $recorded -ne (Get-Fingerprint $package)) {
            $package
        }
    }
}

function Invoke-Pip($Words, $Problem, $Variables = @{}) {
    $pip = $VenvPython, '-I', '-m', 'pip', '--disable-pip-version-check', '--no-input'
    Invoke-Program ($pip + $Words) $Problem `
        "see pip's message above, close programs that use the stack, and run this script again" `
        $Variables
}

function Remove-DroppedPackages {
    $wanted = @($Packages | ForEach-Object { Get-Name $_.name })
    $dropped = @([IO.Directory]::GetFiles($Installed) | ForEach-Object {
            [IO.Path]::GetFileName($_)
        } | Where-Object { $_ -notin $wanted -and $_ -notlike '*.*' -and $_ -ne 'pip' })
    if (-not $dropped) { return }
    Invoke-Pip (('uninstall', '--yes') + $dropped) "cannot remove $($dropped -join ', ')"
    if ($SdkPackage -in $dropped) { Remove-Folder $UnpackedSdk }
    foreach ($name in $dropped) { [IO.File]::Delete((Join-Path $Installed $name)) }
}

function Install-Packages($Batch, $Options = @(), $Variables = @{}) {
    if (-not $Batch) { return }
    $list = Join-Path $State 'requirements.txt'
    $lines = $Batch | ForEach-Object { "$($_.name) @ $($_.url) --hash=sha256:$($_.sha256)" }
    Write-Text $list ($lines -join "`n")
    foreach ($package in $Batch) { Set-Record $package 'unfinished' }
    $words = 'install', '--no-deps', '--no-index', '--require-hashes', '--force-reinstall',
        '--no-warn-script-location', '--progress-bar', 'off', '--requirement', $list
    Invoke-Pip ($words + $Options) 'cannot install the packages' $Variables
    foreach ($package in $Batch) {
        if ((Get-Name $package.name) -ne $SdkPackage) {
            Set-Record $package (Get-Fingerprint $package)
        }
    }
}

# It cannot be unpacked twice, so its package is finished only once this is.
function Initialize-Sdk($Package) {
    Write-Host 'Unpacking the ROCm SDK'
    Remove-Folder $UnpackedSdk
    $hint = 'see that the drive has 10 GB free, and run this script again'
    Invoke-Program ($VenvPython, '-I', '-m', 'rocm_sdk', 'init') 'rocm-sdk init failed' $hint
    $folder = Read-Python $VenvPython ("import subprocess; answer = subprocess.check_output(" +
        "[sys.executable, '-I', '-X', 'utf8', '-m', 'rocm_sdk', 'path', '--root']" +
        ").decode().splitlines()[-1]")
    if (-not [IO.Directory]::Exists($folder)) { Stop-Install 'rocm-sdk names no root folder' $hint }
    Write-Text (Join-Path $State 'sdk') $folder
    Set-Record $Package (Get-Fingerprint $Package)
}

# Returns the root of the SDK, if there is one.
function Sync-Packages {
    $null = New-Folder $Installed
    Remove-Leftovers
    # First, because a package that takes another's place may have the same files.
    Remove-DroppedPackages
    $stale = @(Get-StalePackages)
    Install-Packages @($stale | Where-Object { -not $_.built_from_source })
    # Without the variable, AMD's setup.py looks for a GPU. pip's cache ignores its value.
    Install-Packages @($stale | Where-Object { $_.built_from_source }) `
        ('--no-build-isolation', '--use-pep517', '--no-cache-dir') `
        @{ ROCM_SDK_TARGET_FAMILY = $Targets[0] }
    $sdk = $Packages | Where-Object { (Get-Name $_.name) -eq $SdkPackage }
    if (-not $sdk) { return }
    if ($sdk -in $stale) { Initialize-Sdk $sdk }
    Read-Text (Join-Path $State 'sdk')
}

# --- Patches ---

function Stop-Patch($Patch, $Why) {
    Stop-Install "cannot patch $($Patch.file) of $($Patch.package): $Why" `
        ("if it was edited, run ``$VenvPython -m pip uninstall $($Patch.package)`` and this " +
        'script again; if not, export with a newer catalog')
}

function Get-PatchedBytes([byte[]]$Bytes, $Patch) {
    if ($Patch.sha256 -and (Get-Digest $Bytes) -ne $Patch.sha256) {
        Stop-Patch $Patch 'its hash is not the one that the patch was made for'
    }
    # Latin-1 has a character for each byte, so every other byte stays as it is.
    $latin1 = [Text.Encoding]::GetEncoding(28591)
    $text = $latin1.GetString($Bytes)
    $old = $latin1.GetString($Utf8.GetBytes([string]$Patch.old))
    $new = $latin1.GetString($Utf8.GetBytes([string]$Patch.new))
    $pattern = ($old -split '\r?\n' | ForEach-Object { [regex]::Escape($_) }) -join '\r?\n'
    $found = [regex]::Matches($text, $pattern)
    if ($found.Count -ne 1) {
        Stop-Patch $Patch "the text to replace occurs $($found.Count) times, and not once"
    }
    $lineEnd = if ($text.Contains("`r`n")) { "`r`n" } else { "`n" }
    $new = $new -replace '\r?\n', $lineEnd
    $at = $found[0].Index
    , $latin1.GetBytes($text.Remove($at, $found[0].Length).Insert($at, $new))
}

function Update-PatchedFile($Name, $Series) {
    $file = Join-Path $Site $Name
    if (-not [IO.File]::Exists($file)) { Stop-Patch $Series[0] 'there is no such file' }
    $bytes = [IO.File]::ReadAllBytes($file)
    $key = Get-ValueDigest ($Series | ForEach-Object { $_.file, $_.old, $_.new })
    $record = Join-Path (New-Folder (Join-Path $State 'patched')) $key
    if ((Read-Text $record) -eq (Get-Digest $bytes)) { return }
    foreach ($patch in $Series) { $bytes = Get-PatchedBytes $bytes $patch }
    # The record goes first: alone, it matches nothing, and the next run patches again.
    Write-Text $record (Get-Digest $bytes)
    Write-Bytes $file $bytes
    foreach ($patch in $Series) { Write-Host "Patched ${Name}: $($patch.reason)" }
}

# --- Activation ---

$ActivationCode = @'
& {
    param($Variables)
    $ErrorActionPreference = 'Stop'

    function Find-Vcvarsall {
        $vswhere = "${env:ProgramFiles(x86)}\Microsoft Visual Studio\Installer\vswhere.exe"
        if (-not (Test-Path -LiteralPath $vswhere)) { return }
        & $vswhere -latest -products '*' -property installationPath `
            -requires Microsoft.VisualStudio.Component.VC.Tools.x86.x64 |
            ForEach-Object { Join-Path $_ 'VC\Auxiliary\Build\vcvarsall.bat' } |
            Where-Object { Test-Path -LiteralPath $_ }
    }

    # Each edition of PowerShell quotes for cmd.exe in its own way. /u keeps values in Unicode.
    function Import-Vcvarsall($File) {
        $start = New-Object Diagnostics.ProcessStartInfo $env:ComSpec
        $start.Arguments = '/d /u /c .\vcvarsall.bat x64 >nul && set'
        $start.WorkingDirectory = [IO.Path]::GetDirectoryName($File)
        $start.UseShellExecute = $false
        $start.RedirectStandardOutput = $true
        $start.StandardOutputEncoding = [Text.Encoding]::Unicode
        $cmd = [Diagnostics.Process]::Start($start)
        $lines = $cmd.StandardOutput.ReadToEnd() -split '\r?\n'
        $cmd.WaitForExit()
        if ($cmd.ExitCode -ne 0) {
            Write-Host "notice: $File failed, so kernels cannot be compiled. Run it to see why."
            return
        }
        foreach ($line in $lines) {
            if ($line -match '^([^=]+)=(.+)$') {
                [Environment]::SetEnvironmentVariable($Matches[1], $Matches[2])
            }
        }
    }

    # Leaving a venv later would put back a PATH from before Visual Studio's folders.
    if (Test-Path function:deactivate) { deactivate }
    if ($env:VSCMD_ARG_TGT_ARCH -ne 'x64') {
        $vcvarsall = Find-Vcvarsall
        if ($vcvarsall) { Import-Vcvarsall $vcvarsall }
        else {
            Write-Host ('notice: Visual Studio was not found. torch works without it; for ' +
                'kernels that are compiled at run time, install its C++ Build Tools.')
        }
    }
    foreach ($name in $Variables.Keys) {
        $own = [Environment]::GetEnvironmentVariable($name)
        if (-not $own) { [Environment]::SetEnvironmentVariable($name, $Variables[$name]) }
        elseif ($own -ne $Variables[$name]) {
            Write-Host "notice: your $name is kept. The stack's would be $($Variables[$name])"
        }
    }
}
'@

function Get-Variables($Sdk) {
    $blanks = @{ targets = $Targets -join ';'; target = $Targets[0]; sdk = $Sdk }
    if (@($Order.variables) -like '*{cache}*') {
        $parent = if ($Root -match '\s') { New-FolderWithoutSpaces } else { $Root }
        $blanks.cache = New-Folder (Join-Path $parent 'cache')
    }
    $variables = [ordered]@{}
    foreach ($entry in $Order.variables) {
        if ($entry.Contains('{sdk}') -and -not $Sdk) { continue }
        $name, $value = $entry -split '=', 2
        foreach ($blank in $blanks.Keys) { $value = $value.Replace("{$blank}", $blanks[$blank]) }
        $variables[$name] = $value
    }
    $variables
}

function Get-Literal($Text) {
    "'$([Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($Text))'"
}

function Write-Activation($File, $Variables) {
    $lines = @("# Enters the ROCm $($Order.stamp) stack. install.ps1 replaces this file.")
    $lines += ($ActivationCode -split '\r?\n' -join "`r`n") + ' ([ordered]@{'
    foreach ($name in $Variables.Keys) {
        $lines += "    $(Get-Literal $name) = $(Get-Literal $Variables[$name])"
    }
    $lines += '})', ". $(Get-Literal ([IO.Path]::Combine($Venv, 'Scripts', 'Activate.ps1')))", ''
    Write-Text $File ($lines -join "`r`n")
}

# --- The check ---

# is_available() is true even for a GPU that the wheels have no kernels for.
$Computation = @'
import sys
import torch

if not torch.cuda.is_available():
    sys.exit("torch sees no GPU")
count = torch.cuda.device_count()
found = [torch.cuda.get_device_properties(i).gcnArchName.split(":")[0] for i in range(count)]
ours = [i for i in range(count) if found[i] in sys.argv[1:]]
if not ours:
    sys.exit(f"this export is for {', '.join(sys.argv[1:])}, but torch sees {', '.join(found)}")
for index in ours:
    matrix = torch.randn((64, 64))
    on_gpu = matrix.to(torch.device("cuda", index))
    error = ((on_gpu @ on_gpu).to("cpu") - matrix @ matrix).abs().max().item()
    if not error < 1e-2:
        sys.exit(f"GPU {index} ({found[index]}) differs from the CPU by {error}")
    print(f"torch {torch.__version__} computes correctly on GPU {index} ({found[index]})")
'@

function Test-Torch($Variables) {
    if ('torch' -notin $Packages.name) {
        Write-Host 'notice: this export has no torch, so nothing was run on the GPU'
        return
    }
    $unset = @{}
    foreach ($name in $Variables.Keys) {
        if (-not (Test-Path "env:$name")) { $unset[$name] = $Variables[$name] }
    }
    $file = Join-Path $State 'check.py'
    Write-Text $file $Computation
    Invoke-Program (($VenvPython, '-I', $file) + $Targets) `
        'the stack is installed, but torch failed its computation' `
        "update AMD's graphics driver, remove any old HIP SDK, and check the export's target" $unset
}

$Lock = $null
try {
    $Root = Resolve-Root
    $State = Join-Path $Root 'mlstack-state'
    $Installed = Join-Path $State 'installed'
    $Venv = Join-Path $Root 'venv'
    $VenvPython = [IO.Path]::Combine($Venv, 'Scripts', 'python.exe')
    $Lock = Initialize-Root
    Initialize-Venv
    $Site = Read-Python $VenvPython "import sysconfig; answer = sysconfig.get_path('purelib')"
    if (-not $Site) { Stop-Install "$VenvPython does not run" "delete $Venv, and run this again" }
    $UnpackedSdk = Join-Path $Site '_rocm_sdk_devel'
    $Sdk = Sync-Packages
    foreach ($group in $Patches | Group-Object file) { Update-PatchedFile $group.Name $group.Group }
    $Variables = Get-Variables $Sdk
    $Activation = Join-Path $Root 'activate.ps1'
    Write-Activation $Activation $Variables
    Test-Torch $Variables
    Write-Host "ROCm $($Order.stamp) is ready. Enter it with: . $(Get-Literal $Activation)"
} catch {
    $Host.UI.WriteErrorLine("error: $($_.Exception.Message)")
    exit 1
} finally {
    if ($Lock) { $Lock.Dispose() }
}
exit 0
