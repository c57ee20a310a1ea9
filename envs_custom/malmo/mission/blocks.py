"""The blocks that the embedded world has: whole cubes, water, lava, and plants that a body passes through."""

from typing import NamedTuple

EMPTY, SOLID, WATER, LAVA = range(4)


class Block(NamedTuple):
    name: str
    colour: str = "WHITE"  # only `DYED` blocks have another


class BlockType(NamedTuple):
    number: int  # Minecraft's, which a flat world's layers may use
    kind: int
    rgb: int  # ours


def _types(kind: int, table: str) -> dict[str, BlockType]:
    entries = (entry.split(":") for entry in table.split())
    return {name: BlockType(int(number), kind, int(rgb, 16)) for number, name, rgb in entries}


BLOCK_TYPES = (
    _types(EMPTY, "0:air:0 6:sapling:0 31:tallgrass:0 32:deadbush:0 37:yellow_flower:0 38:red_flower:0 50:torch:0")
    | _types(WATER, "8:flowing_water:3060d0 9:water:3060d0")
    | _types(LAVA, "10:flowing_lava:f06010 11:lava:f06010")
    | _types(
        SOLID,
        """1:stone:808080 2:grass:60a040 3:dirt:866040 4:cobblestone:6c6c6c 5:planks:b08c54 7:bedrock:404040
        12:sand:e0d8a0 13:gravel:8c8080 14:gold_ore:a89c68 15:iron_ore:98887c 16:coal_ore:5c5c5c 17:log:68502c
        18:leaves:347824 19:sponge:c8c850 20:glass:d8f0f4 21:lapis_ore:5c6c94 22:lapis_block:2444b0
        24:sandstone:d8cc94 35:wool:0 41:gold_block:f8e040 42:iron_block:dcdcdc 43:double_stone_slab:a0a0a0
        45:brick_block:985c4c 47:bookshelf:785c38 48:mossy_cobblestone:60785c 49:obsidian:1c1428 56:diamond_ore:80a0a4
        57:diamond_block:60e0d8 73:redstone_ore:946464 79:ice:90b4fc 80:snow:f4fcfc 82:clay:a0a4b0 86:pumpkin:d08018
        87:netherrack:743030 89:glowstone:e8c070 91:lit_pumpkin:e8a028 95:stained_glass:0 98:stonebrick:787878
        103:melon_block:88a024 110:mycelium:706070 112:nether_brick:34181c 121:end_stone:dce0a4
        123:redstone_lamp:6c4424 125:double_wooden_slab:b08c54 129:emerald_ore:6c9478 133:emerald_block:40d068
        138:beacon:80e4dc 152:redstone_block:c01c0c 153:quartz_ore:885450 155:quartz_block:ece8e0
        159:stained_hardened_clay:0 161:leaves2:3c7020 162:log2:585040 166:barrier:0 168:prismarine:64a494
        169:sea_lantern:c0dcd4 170:hay_block:b8981c 172:hardened_clay:985c44 173:coal_block:141414
        174:packed_ice:a4c0f4 179:red_sandstone:b05c20 201:purpur_block:a878a8 206:end_bricks:e0e4ac
        214:nether_wart_block:780808 215:red_nether_brick:480808 216:bone_block:e0dcc8""",
    )
)
DYES = {  # in the order of Minecraft's numbers
    "WHITE": 0xECECEC, "ORANGE": 0xE08030, "MAGENTA": 0xB850C0, "LIGHT_BLUE": 0x6890D0,
    "YELLOW": 0xD8C830, "LIME": 0x50C038, "PINK": 0xE08CA0, "GRAY": 0x484848,
    "SILVER": 0xA0A4A4, "CYAN": 0x307890, "PURPLE": 0x803CB8, "BLUE": 0x303C98,
    "BROWN": 0x583820, "GREEN": 0x3C541C, "RED": 0xA03430, "BLACK": 0x1C1818,
}  # fmt: skip
DYED = ("wool", "stained_glass", "stained_hardened_clay")
SEE_THROUGH = ("glass", "stained_glass")
SLIPPERY = ("ice", "packed_ice")
AIR = Block("air")


def block(name: str, colour: str = "WHITE") -> Block:
    return Block(name, colour if name in DYED else "WHITE")


def touched_name(name: str) -> str:
    """Malmo's rewards and endings do not tell a flowing liquid from a still one."""
    return name.removeprefix("flowing_")
