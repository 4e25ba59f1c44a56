"""The kind of work that each SASS opcode does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from kernelsight.model.machine import Category, Instruction

_MNEMONICS: dict[Category, str] = {
    "memory": """LD LDC LDCU ULDC LDG LDL LDS LDSM LDGSTS LDGDEPBAR LDGMC LDT LDTM ST STG STL STS STSM STAS STT STTM
        ATOM ATOMG ATOMS RED REDG REDAS CCTL CCTLL CCTLT MEMBAR FENCE TEX TLD TLD4 TXD TXQ TMML SULD SUST SUATOM SURED
        UBLKCP UBLKPF UBLKRED UTMALDG UTMASTG UTMAPF UTMAREDG""",
    "FP32": """FADD FADD2 FADD32I FCHK FFMA FFMA2 FFMA32I FMNMX FMNMX3 FMUL FMUL2 FMUL32I FSEL FSET FSETP FSWZADD FCMP
        MUFU RRO FRND F2F F2FP F2I F2IP I2F I2FP UFADD UFFMA UFMUL UFMNMX UFSEL UFSET UFSETP UF2F UF2I UI2F UI2FP
        UFRND""",
    "FP64": "DADD DFMA DMUL DSETP DSET DMNMX",
    "FP16": "HADD2 HADD2_32I HFMA2 HFMA2_32I HMNMX2 HMUL2 HMUL2_32I HSET2 HSETP2 VHMNMX",
    "integer": """BFE BFI BMSK BREV FLO IABS IADD IADD3 IADD32I ICMP IDP IDP4A IMAD IMNMX IMUL IMUL32I ISCADD ISCADD32I
        ISET ISETP LEA LOP LOP3 LOP32I POPC PRMT SGXT SHF SHL SHR XMAD I2I I2IP VABSDIFF VABSDIFF4 VIADD VIADDMNMX
        VIMNMX VIMNMX3 UBMSK UBREV UFLO UIABS UIADD3 UIMAD UIMNMX UISETP ULEA ULOP ULOP3 ULOP32I UPOPC UPRMT USGXT
        USHF USHL USHR UVIADD UVIMNMX""",
    "control": """BAR BPT BRA BREAK BRK BRX BRXU BSSY BSYNC CAL CALL CONT EXIT JMP JMX JMXU KILL NANOSLEEP PBK PCNT RET
        SSY SYNC SYNCS WARPSYNC WARPGROUP YIELD DEPBAR ERRBAR ENDCOLLECTIVE ACQBULK UCGABAR_ARV UCGABAR_WAIT""",
}
_CATEGORIES = {mnemonic: category for category, names in _MNEMONICS.items() for mnemonic in names.split()}


@lru_cache(maxsize=4096)
def category(opcode: str, moves_constant: bool = False) -> Category:
    mnemonic, *modifiers = opcode.split(".")
    # ptxas writes moves as multiplications, to use an idle unit.
    if "MOV" in modifiers or moves_constant:
        return "other"
    if mnemonic.endswith("MMA"):
        return "tensor"
    found = _CATEGORIES.get(mnemonic, "other")
    if found == "FP32" and any(modifier in ("F64", "RCP64H", "RSQ64H") for modifier in modifiers):
        return "FP64"
    return found


def mix(instructions: Iterable[Instruction]) -> dict[Category, int]:
    """Counts by category. The five main ones are always there, so that a zero shows."""
    counts = Counter(instruction.category for instruction in instructions)
    main: tuple[Category, ...] = ("memory", "FP32", "FP64", "integer", "control")
    rest: tuple[Category, ...] = ("FP16", "tensor", "other")
    return {name: counts[name] for name in (*main, *rest) if name in main or counts[name]}
