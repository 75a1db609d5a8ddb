"""Models of the AWS CLI's output, with AWS's own field names. Fields that are not listed here are ignored."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, model_validator

Time = Annotated[datetime, AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))]
Amount = Annotated[float, Field(ge=0)]


class Output(BaseModel):
    """A null field is a missing one, as `--query` writes it, and so is an empty text."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value not in (None, "")}


class Tag(Output):
    Key: str
    Value: str = ""


class Described(Output):
    """An item in the output of a describe command. Each AWS service uses its own names for these fields."""

    id_field: ClassVar[str]
    Tags: list[Tag] = Field(default=[], validation_alias=AliasChoices("Tags", "TagList"))
    Created: Time | None = Field(
        default=None,
        validation_alias=AliasChoices(
            "LaunchTime", "CreateTime", "CreatedTime", "CreationDate", "InstanceCreateTime", "StartTime"
        ),
    )

    @property
    def id(self) -> str:
        return str(getattr(self, self.id_field))


class Disk(Output):
    VolumeId: str = ""
    SnapshotId: str = ""
    DeleteOnTermination: bool = False


class Device(Output):
    DeviceName: str = ""
    Ebs: Disk = Disk()


class InstanceState(Output):
    Name: str


class Zone(Output):
    AvailabilityZone: str = ""


class Instance(Described):
    id_field = "InstanceId"
    InstanceId: str
    InstanceType: str
    State: InstanceState
    ImageId: str = ""
    InstanceLifecycle: str = ""
    PrivateIpAddress: str = ""
    Placement: Zone = Zone()
    Platform: str = Field(default="Linux/UNIX", validation_alias=AliasChoices("PlatformDetails", "Platform"))
    RootDeviceName: str = ""
    BlockDeviceMappings: list[Device] = []


class Launch(Output):
    """EC2 calls the instances of one launch a reservation, which has nothing to do with reserved instances."""

    Instances: list[Instance]


class Attachment(Output):
    InstanceId: str = Field(default="a service", validation_alias=AliasChoices("InstanceId", "AssociatedResource"))


class Volume(Described):
    id_field = "VolumeId"
    VolumeId: str
    VolumeType: str
    Size: Amount
    State: str = "available"
    Iops: int | None = None
    AvailabilityZone: str = ""
    Attachments: list[Attachment] = []


class Snapshot(Described):
    id_field = "SnapshotId"
    SnapshotId: str
    VolumeSize: Amount
    VolumeId: str = ""
    FullSnapshotSizeInBytes: Amount | None = None
    State: str = "completed"
    StorageTier: str = "standard"
    OwnerAlias: str = ""


class Image(Described):
    id_field = "ImageId"
    ImageId: str
    Name: str = ""
    Public: bool = False
    LastLaunchedTime: Time | None = None
    BlockDeviceMappings: list[Device] = []


class Address(Described):
    id_field = "AllocationId"
    AllocationId: str = Field(validation_alias=AliasChoices("AllocationId", "PublicIp"))
    PublicIp: str = ""
    InstanceId: str = ""
    NetworkInterfaceId: str = ""


class NatAddress(Output):
    AllocationId: str = ""


class NatGateway(Described):
    id_field = "NatGatewayId"
    NatGatewayId: str
    State: str
    NatGatewayAddresses: list[NatAddress] = []


class Database(Described):
    id_field = "DBInstanceIdentifier"
    DBInstanceIdentifier: str
    DBInstanceClass: str
    Engine: str
    AllocatedStorage: Amount
    DBInstanceStatus: str = "available"
    MultiAZ: bool = False
    AvailabilityZone: str = ""
    ReadReplicaSourceDBInstanceIdentifier: str = ""
    ReadReplicaDBInstanceIdentifiers: list[str] = []


def balancer_id(arn: str) -> str:
    """Return a load balancer's CloudWatch id, `app/NAME/HASH`. The name alone could also be a database's name."""
    return arn.partition(":loadbalancer/")[2] or arn


class Balancer(Described):
    LoadBalancerArn: str
    LoadBalancerName: str
    Type: str = "application"

    @property
    def id(self) -> str:
        return balancer_id(self.LoadBalancerArn)


class ClassicBalancer(Described):
    LoadBalancerName: str
    Instances: list[Attachment] = []

    @property
    def id(self) -> str:
        return f"classic/{self.LoadBalancerName}"


class TargetGroup(Described):
    id_field = "TargetGroupArn"
    TargetGroupArn: str
    TargetGroupName: str
    LoadBalancerArns: list[str] = []


class TargetId(Output):
    Id: str


class TargetHealth(Output):
    Target: TargetId


class Charge(Output):
    Hourly: Amount = Field(validation_alias=AliasChoices("Amount", "RecurringChargeAmount"))


class Reserved(Described):
    """A reserved instance of EC2 or of RDS."""

    id_field = "ReservedId"
    ReservedId: str = Field(validation_alias=AliasChoices("ReservedInstancesId", "ReservedDBInstanceId"))
    Type: str = Field(validation_alias=AliasChoices("InstanceType", "DBInstanceClass"))
    Count: int = Field(validation_alias=AliasChoices("InstanceCount", "DBInstanceCount"))
    State: str
    Duration: float = Field(gt=0)
    ProductDescription: str
    MultiAZ: bool = False
    FixedPrice: Amount = 0
    UsagePrice: Amount = 0
    RecurringCharges: list[Charge] = []


class Datapoint(Output):
    Timestamp: Time
    Maximum: Amount | None = None
    Minimum: Amount | None = None
    Average: Amount | None = None
    Sum: Amount | None = None


class MetricDataResult(Output):
    Id: str = ""
    Label: str = ""
    Timestamps: list[Time] = []
    Values: list[Amount] = []
    StatusCode: str = "Complete"

    @model_validator(mode="after")
    def _paired(self) -> "MetricDataResult":
        if len(self.Timestamps) != len(self.Values):
            raise ValueError(f"it has {len(self.Timestamps)} Timestamps and {len(self.Values)} Values")
        return self


class Document(Output):
    """The output of one command. The top-level field that is present identifies the command."""

    Reservations: list[Launch] = []
    Volumes: list[Volume] = []
    Snapshots: list[Snapshot] = []
    Images: list[Image] = []
    Addresses: list[Address] = []
    NatGateways: list[NatGateway] = []
    ReservedInstances: list[Reserved] = []
    DBInstances: list[Database] = []
    ReservedDBInstances: list[Reserved] = []
    LoadBalancers: list[Balancer] = []
    LoadBalancerDescriptions: list[ClassicBalancer] = []
    TargetGroups: list[TargetGroup] = []
    TargetHealthDescriptions: list[TargetHealth] = []
    MetricDataResults: list[MetricDataResult] = []
    Datapoints: list[Datapoint] | None = None
    Label: str = ""

    def described(self) -> list[Described]:
        instances = [each for launch in self.Reservations for each in launch.Instances]
        others = (each for _, items in self if isinstance(items, list) for each in items)
        return [*instances, *(each for each in others if isinstance(each, Described))]
